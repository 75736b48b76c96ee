# One role of a semantic frame.

string name     # such as "object" or "receptacle"
string filler   # such as "apple"; "?" while unbound
uint64 node_id  # in an Instruction, the linked scene graph node; 0 if there is none
