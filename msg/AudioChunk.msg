# A chunk of a PCM audio stream, of any length.

std_msgs/Header header  # time of the first sample; may be zero
uint32 sample_rate      # Hz
uint8 channels
int16[] samples         # interleaved
