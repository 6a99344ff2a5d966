"""Seeded simulations with known parameters: ARMA, random walks and a pair of prices with a lead.

>>> from streamts import simulate
>>> x, y = pair = simulate.market(1000, lag={0: 3, 500: 7}, corr=0.6, seed=1)
>>> x.shape
(1000,)
>>> pair.ticks(every="100ms", keys=("leader", "follower")).num_rows
2000
"""

from streamts.simulate.price_pair import Market, market
from streamts.simulate.processes import arma, random_walk
from streamts.simulate.tick_table import START as START
from streamts.simulate.tick_table import ticks

__all__ = ["Market", "arma", "market", "random_walk", "ticks"]
