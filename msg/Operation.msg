# One change to the graph. Fields that its type does not list are empty.

string ADD_NODE=ADD_NODE
string ADD_ATTR=ADD_ATTR
string ADD_EDGE=ADD_EDGE
string REMOVE_NODE=REMOVE_NODE
string REMOVE_ATTR=REMOVE_ATTR
string REMOVE_EDGE=REMOVE_EDGE
string RENAME_NODE=RENAME_NODE
string SET_LOCATION=SET_LOCATION
string SET_PROPERTY=SET_PROPERTY

string type             # one of the above. REMOVE_NODE also removes the node's edges.
uint64 id               # node id, for all but ADD_EDGE and REMOVE_EDGE
string name             # ADD_NODE, RENAME_NODE
string[] attributes     # ADD_NODE
string attribute        # ADD_ATTR, REMOVE_ATTR
uint64 source           # ADD_EDGE, REMOVE_EDGE
string predicate        # ADD_EDGE, REMOVE_EDGE
uint64 target           # ADD_EDGE, REMOVE_EDGE
Location[<=1] location  # SET_LOCATION; empty clears the node's location

# SET_PROPERTY copies the field that `key` names to the Node. False or empty clears the property.
string key                           # is_room, is_locked, aliases or pose
bool is_room                         # the value for key is_room
bool is_locked                       # the value for key is_locked
string[] aliases                     # the value for key aliases; replaces all aliases
geometry_msgs/PoseStamped[<=1] pose  # the value for key pose; the stamp is ignored
bool is_pose_surveyed                # with key pose: the pose was not recorded from the robot
