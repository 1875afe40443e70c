"""`marl fairness`: find the shaping threshold tau that meets a fairness goal at the least cost."""
