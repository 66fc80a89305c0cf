"""Showing rows: in a notebook, and in the page of `ferrosql view`.

The page calls `server`, whose `routes` pass each request through `supervisor` to an `engine` in a `worker` process.
"""
