# A goal, step or action, such as PutObject(object=apple, receptacle=fridge).

string action
IntentRole[] roles   # sorted by name
float64 probability  # in a tree, that of the whole tree
