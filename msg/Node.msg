# An object, person or room in the scene.

uint64 id                            # never reused
string name                          # "coffee mug"; not unique
string[] attributes                  # "red", "3"; sorted
Location[<=1] location               # empty without a detection or a surveyed point
bool is_room                         # announced or imported as a room
bool is_locked                       # speech, typed text and the detector cannot change the node
string[] aliases                     # other names that queries and questions match
geometry_msgs/PoseStamped[<=1] pose  # the robot's pose when the node was shown; the stamp is zero
bool is_pose_surveyed                # `pose` was imported, not recorded from the robot
