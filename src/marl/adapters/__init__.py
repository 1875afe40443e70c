"""Adapters to and from PettingZoo. No other package imports `pettingzoo` at run time."""
