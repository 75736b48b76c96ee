# A node's detection in a camera frame.

std_msgs/Header header                  # of the camera frame
float64[4] box                          # bounding box: x, y, width, height, in pixels;
                                        # all zero for a surveyed point
float64 score                           # detection score, from 0 to 1
geometry_msgs/PointStamped[<=1] point   # 3D position in meters; empty without depth
