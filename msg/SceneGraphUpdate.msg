# The result of one utterance or edit. It is committed to disk before it is published.

std_msgs/Header header  # publication time
uint64 revision         # graph revision after the update; unchanged if nothing was stored
string cause            # speech, text, locate, apply, undo, clear, import, erase,
                        # revert, merge, lock or alias
string transcript       # the sentences that stated facts or asked a question
Operation[] operations  # applied atomically, in this order
float64 confidence      # the parser's confidence in the operations, from 0 to 1
Operation[] withheld    # the operations of an update that was not applied (see withhold_below)
uint64[] mentioned      # ids of the mentioned nodes, the sentence's subject first
