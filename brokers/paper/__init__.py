"""Paper trading: a journalled account, its stream of bars, and Backtrader's view of both."""
