# An utterance that did not change the graph, interpreted as a command by an intent model.

std_msgs/Header header  # publication time
string transcript
string domain           # name of the intent model
IntentFrame frame       # most probable interpretation, with its probability and node ids
