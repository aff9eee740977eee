"""Model files: the archive, its explicit schema, and the migrations of earlier formats."""
