"""Sample tables in their normalised form: typed columns, locations, polygons and the response."""
