"""The one executor, and the processes that train and measure for it."""
