"""What the hand network sees and says."""

INPUT_PX = 128
OUTPUTS = {  # how many numbers each has
    "points": 42,  # the landmarks in the crop, whose edges are at -1 and 1
    "shape": 63,  # ... and in the hand's own frame, in palms
    "axes": 9,  # of that frame, in the crop's
    "presence": 1,  # the logit that there is a hand
    "rightness": 1,  # ... and that it is a right one
    "doubt": 5,  # for each digit, the logarithm of its likely error in radians
}
PALM_M = 0.099  # one camera cannot measure it, so this is MediaPipe's average
# As in MediaPipe, the crop follows the box of the palm and the first joints, which move least.
MARGIN, UP = 1.5, 0.13  # times their box; and how far towards the fingertips
REACH = 1.06  # times the furthest of all the landmarks, at least
