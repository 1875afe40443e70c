"""Learning algorithms and the policies that they train. The trainer and the nodes share them."""
