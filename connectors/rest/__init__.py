"""Past trades from the exchanges' REST APIs.

A venue declares a `TradeAPI`. The client sends its requests within the rate limit, and `paging`
collects the pages of a range of trades.
"""
