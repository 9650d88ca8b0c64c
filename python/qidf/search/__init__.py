"""The read-only route: q-log IDF as boosts in the query, with no change to the cluster."""
