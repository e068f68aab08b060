"""Channels, ports, safety parameters and default paths. Angles are degrees, times seconds."""

from pathlib import Path

VERSION = "0.2.0"

# The operator's hand, each 0..1 after calibration.
CHANNELS = ("thumb spread", "thumb swing", "thumb curl", "index", "middle", "ring", "little")
N_CHANNELS = len(CHANNELS)
SIDES = ("left", "right")
BOTH, ANY = "both", "any"  # in place of a side: two robots; or one, for whichever hand is raised

# The robot, in the SDK's seven-joint order.
JOINTS = ("thumb_cmc_abd", "thumb_cmc_flex", "thumb_curl", "index", "middle", "ring", "little")
JOINT_NAMES = ("thumb swing", "thumb spread", *CHANNELS[2:])  # the same, as messages name them
N_JOINTS = len(JOINTS)  # and of actuators, which are in the same order
JOINT_LIMITS_DEG = (100.0, 55.0, 90.0, 90.0, 90.0, 90.0, 90.0)

# (lowest, highest) of each thumb joint, for a unit that has not been probed. The abd servo loads
# up at exactly 0, flex meets a wall at 45 to 48, and the four pinches lie inside.
# The firmware mirrors a left hand itself, and nothing known sets the two apart.
THUMB_SAFE_RANGE = {
    "right": ((3.0, 98.0), (0.0, 44.0), (0.0, 60.0)),
    "left": ((3.0, 98.0), (0.0, 44.0), (0.0, 60.0)),
}
# Nearer to 0, a position's high byte is 1 to 4: the opcodes of HOMING and the set-up commands.
WIRE_FLOOR_DEG = 2.0
FINGER_TRAVEL_CAP_DEG = 75.0  # at 90 a finger is on its hard stop and draws over 3 A
LITTLE_PINCH_MM = 42.0  # tip to tip. In the vendor's model it cannot touch: their own pose has 32

# Every ESP32-S3 board has this USB id, so a match is a candidate, not proof of a hand.
USB_ID = (0x303A, 0x1001)
BAUD = 921_600
PORT_VARIABLE = "AERO_HAND_PORT"

# Motion. A slew is the most that a joint may move, as a fraction of its range, per SLEW_PERIOD_S.
DRIVER_HZ = 110  # out of step with the firmware's 100 Hz readings, which a position can displace
SLEW_PERIOD_S = 1 / 30
DEFAULT_SLEW = 0.05
SLEW_RANGE = (0.001, 1)
RAMP_SLEW = 0.05  # until the robot has caught up with the operator, whatever --slew says
EASE_OPEN_SLEW = 0.025  # slow enough that a held object slides out
# Frames have stopped after 2.5 frame periods, within these bounds: 6 fps must not count as stopped.
STALE_TARGET_S = (0.1, 0.25)
FROZEN_WINDOW_S = 1.0  # a window that takes no keys for this long cannot take SPACE either
MAX_STEP_S = 0.02  # time that the driver lost is not made up in one jump
ENTRY_STEP_DEG = 3.0  # a hand at rest is this far outside its safe range: the first frame enters it
LOST_RELEASE_S = 5.0  # long enough to step out of view and back without dropping an object
REARM_QUIET_S = 0.8  # longer than a double press, and than the usual delay before a key repeats
# Near a collision, or while it holds something, changes this small are averaged over this long.
TREMOR_DEG, TREMOR_S = 3.0, 0.5
LONGEST_GAP_S = 10.0  # a longer gap in a file is played, and filmed, as this: enough to release

# Force. A stall reaches the servo's cut-out in 2 min at the firmware's 700, in over 10 min at 500.
TORQUE_CAP = 500
MA_PER_UNIT = 6.5  # of a torque, and of a reading of current
GENTLE_TORQUE, GENTLE_S = 350, 1.0  # at first, in case the hand has not been homed
OVERCURRENT_MA = 2500.0  # above the vendor's pinches (2270), below a hard stop (3100)
OVERCURRENT_S = 0.3  # ignores the surge as a servo starts
GRIP_MA = 2350.0  # a joint that has passed OVERCURRENT_MA is then kept at this
# By the mA that it has to spare, the degrees a second at which it tightens. One degree changes a
# grip by 500 mA, so near GRIP_MA it must be slow, or it would let go.
GRIP_SPEED = ((-900.0, 0.0, 300.0, 1500.0), (-12.0, 0.0, 7.0, 60.0))
TOUCH_MA = 1900.0  # an empty finger draws up to 1800, and each newton of a pinch adds about 500
MOST_SLACK_DEG = 15.0  # the one real hand that has been measured has 12
OVERCURRENT_RELEASE_S = 2.0  # backing off has not helped: something is jammed
RELEASED_MA = 100.0  # a release is a command of 33 mA; a hand that holds any pose draws more
WARM_C = 55.0
HOT_C = 65.0  # before the firmware's own cap at 70 and the servo's cut-out at 80

# The link.
REPLY_TIMEOUT_S = 0.25  # rides out late replies, yet a stall cannot hide in the silence
IDLE_REPLY_TIMEOUT_S = 1.0  # while we hold no pose: with no 6 V, a release takes the board 0.4 s
WRITE_TIMEOUT_S = 0.05
NO_REPLY_S = 10.0  # covers an ordinary homing whose boot text we opened the port too late to see
FROZEN_S = 0.3  # the currents of a live hand that holds a pose differ within 0.1 s
FAILED_HOMING_S = 12.0  # each of its steps gives up after 10 s, and goes on as if it had worked
HOMING_TIMEOUT_S = 50.0  # homing takes about 4 s, and just over 40 s with no 6 V

# --probe
# Low, yet enough to hold each joint anywhere that it moves freely.
PROBE_TORQUE = (350, 400, 350, 350, 350, 350, 350)
PROBE_SLEW = 0.01
PROBE_STOP_MA = (2000.0, 2400.0, 2000.0)  # each thumb servo: above a free one, within PROBE_TORQUE
PROBE_MARGIN_DEG = 5.0  # kept clear of the angle at which the current rose
REST_MA = 1200.0  # with the hand open, a healthy thumb draws up to 900

TASKS = ("Lift", "Place", "Sort")  # for the twin, over a table

CALIBRATION_PATH = Path("calibration.json")  # the user's own
BUNDLED_CALIBRATION_PATH = Path(__file__).parent / "rig" / "calibration.json"
DEMOS_PATH = Path("data/teleop_demos.npz")
POLICY_PATH = Path("teleop_policy.pt")
MODEL_PATH = Path("hand_landmarker.task")
SETTINGS_VARIABLE = "AERO_SETTINGS"  # another folder for hands.json


class UserError(ValueError):
    """Something that the user can put right. The message names the cause and the remedy."""
