# A fact, and the latest update that stated it.

string fact                   # "mug", "mug is red", "mug in sink"
uint64 revision               # of the update
builtin_interfaces/Time time  # wall-clock time of the update
string cause                  # as in SceneGraphUpdate
string transcript             # of the update; empty for an edit
float64 confidence            # the parser's confidence in the update; 1 for an edit
