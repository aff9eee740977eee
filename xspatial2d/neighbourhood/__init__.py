"""Neighbourhood statistics, and the drivers that compute them at points, polygons or a grid."""
