# The recognized plan after the latest observed action. Lists are in descending probability.

std_msgs/Header header       # publication time
string domain                # intent model with the highest posterior probability
float64 domain_probability
bool expected                # false if the action matched no task and was skipped
float64 finished             # probability that the task is complete
IntentFrame[] goals
IntentFrame[] tree           # most probable parse tree in preorder; its leaves are the observed actions
int32[] parents              # for each frame of `tree`, the index of its parent; -1 for a goal
IntentFrame[] next_steps     # predicted steps after the current one
IntentFrame[] next_actions   # predicted next observed actions
