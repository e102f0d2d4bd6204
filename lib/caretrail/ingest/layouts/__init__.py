"""Input layouts, which map the tables of a data model to roles. `detection.py` lists them."""
