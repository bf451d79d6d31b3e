"""One module for each group of HTTP calls. The app registers the blueprint that each names `routes`.

A route needs a token unless its module sets `OPEN = True`. One under /v1/ops/ always needs the `ops` permission.
"""
