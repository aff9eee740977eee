"""DSI, DG and SIE: tables of held-out predictions in, no raster."""
