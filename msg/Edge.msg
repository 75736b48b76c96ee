# A relation between two nodes, read as "source predicate target".

uint64 source     # node id
string predicate  # "on", "next to", "hold"
uint64 target     # node id
