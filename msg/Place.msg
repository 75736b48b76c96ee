# One edge in a chain of spatial relations: the mug is "in" the sink, which is "in" the kitchen.

uint64 source     # id of the matched node, or of an earlier Place's node in the chain
string predicate
Node node
