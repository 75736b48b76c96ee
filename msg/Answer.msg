# The answer to one question that was heard or typed.

std_msgs/Header header  # publication time
string question         # ASR transcript or typed text
string kind             # where, home, before, list, count, whether, color, describe or when;
                        # unknown if the question was not understood
string text             # the answer in English, as published on spice/say
string[] values         # where, home, before: the best match's places, innermost first
                        # list: names; count: a number; whether: yes, no or unknown
                        # color, describe: attributes; when: an ISO 8601 time
Match[] matches         # the nodes that the answer is about, best first
