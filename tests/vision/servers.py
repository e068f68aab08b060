"""Network cameras on loopback. Each wants a password, and can stall or hang up."""

import base64
import itertools
import socket
import socketserver
import subprocess
import threading
import time
from contextlib import contextmanager, suppress

import cv2
import numpy as np

LOGIN = "admin:hunter2%40x"  # as a URL holds it
AUTHORISED = b"Basic " + base64.b64encode(b"admin:hunter2@x")
DENIED = b'401 Unauthorized\r\nWWW-Authenticate: Basic realm="camera"\r\n'


def numbered(number):
    """A picture whose stripes spell its number, in a way that survives compression."""
    bits = (number >> np.arange(16)) & 1
    return np.broadcast_to((60 + 150 * bits).repeat(20)[:, None], (240, 320, 3)).astype(np.uint8)


def number_of(image):
    return int((image[120, 10::20, 0] > 135) @ (1 << np.arange(16)))


class _Handler(socketserver.StreamRequestHandler):
    def handle(self):
        self.server.connections += 1
        with suppress(OSError):
            self.serve()

    def request_lines(self):
        lines = iter(self.rfile.readline, b"")
        return [line.strip() for line in itertools.takewhile(bytes.strip, lines)]

    def pictures(self):
        server, start = self.server, time.monotonic()
        for count in itertools.count():
            time.sleep(max(start + count / 30 - time.monotonic(), 0))
            if server.hangs_up:
                return
            if not server.stalls:
                server.sent += 1
                yield server.picture(server.sent)


class Mjpeg(_Handler):
    scheme = "http"

    def serve(self):
        self.server.request = self.request_lines()
        if not any(AUTHORISED in line for line in self.server.request):
            self.wfile.write(b"HTTP/1.0 " + DENIED + b"\r\n")
            return
        kind = b"Content-Type: multipart/x-mixed-replace; boundary=frame"
        self.wfile.write(b"HTTP/1.0 200 OK\r\n" + kind + b"\r\n\r\n")
        for picture in self.pictures():
            jpeg = cv2.imencode(".jpg", picture)[1].tobytes()
            header = b"--frame\r\nContent-Type: image/jpeg\r\nContent-Length: %d\r\n\r\n" % len(
                jpeg
            )
            self.wfile.write(header + jpeg + b"\r\n")


class Rtsp(_Handler):
    """H.264 from ffmpeg, over the same connection."""

    scheme = "rtsp"
    SDP = (
        b"v=0\r\no=- 0 0 IN IP4 127.0.0.1\r\ns=-\r\nt=0 0\r\nm=video 0 RTP/AVP 96\r\n"
        b"a=rtpmap:96 H264/90000\r\na=fmtp:96 packetization-mode=1\r\na=control:video\r\n"
    )

    def serve(self):
        while lines := self.request_lines():
            method, answer = lines[0].split()[0], b"200 OK\r\nSession: 1\r\n"
            sequence = next(line for line in lines if line.startswith(b"CSeq"))
            body = self.SDP if method == b"DESCRIBE" else b""
            if not any(AUTHORISED in line for line in lines):
                answer, body = DENIED, b""
            elif method == b"SETUP":
                answer += b"Transport: RTP/AVP/TCP;unicast;interleaved=0-1\r\n"
            length = b"\r\nContent-Length: %d\r\n\r\n" % len(body)
            self.wfile.write(b"RTSP/1.0 " + answer + sequence + length + body)
            if method == b"PLAY":
                return self.play()

    def play(self):
        with socket.socket(type=socket.SOCK_DGRAM) as packets:
            packets.bind(("127.0.0.1", 0))
            packets.settimeout(0.02)
            words = (
                "ffmpeg -v quiet -probesize 32 -f rawvideo -pix_fmt bgr24 -s 320x240 -r 30 -i - "
                "-c:v libx264 -preset ultrafast -tune zerolatency -g 10 -pix_fmt yuv420p -f rtp "
                "rtp://127.0.0.1:{0}?rtcpport={0}".format(packets.getsockname()[1])
            )
            with subprocess.Popen(
                words.split(), stdin=-1, stdout=subprocess.DEVNULL, bufsize=0
            ) as encoder:
                for picture in self.pictures():
                    encoder.stdin.write(picture.tobytes())
                    with suppress(TimeoutError):
                        while packet := packets.recv(2048):
                            if packet[1] & 0x7F == 96:
                                self.wfile.write(b"$\0" + len(packet).to_bytes(2) + packet)


@contextmanager
def network_camera(handler, picture=numbered):
    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), handler) as server:
        server.daemon_threads, server.picture = True, picture
        server.sent = server.connections = server.stalls = server.hangs_up = 0
        server.url = f"{handler.scheme}://{LOGIN}@127.0.0.1:{server.server_address[1]}/video"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield server
        finally:
            server.hangs_up = True
            server.shutdown()
