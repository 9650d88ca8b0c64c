"""Changing a cluster: plans, the steps they are made of, and the one executor that runs and undoes them."""
