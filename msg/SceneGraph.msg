# The complete graph after the update with the same revision.

std_msgs/Header header  # publication time
uint64 revision
Node[] nodes            # sorted by id
Edge[] edges            # sorted by source, predicate and target
