"""A port that leads to a server's, on loopback."""

import contextlib
import socket
import threading


class Tunnel:
    """Forwards a port. `rewrite` sees what clients send; `cut` drops the open connections."""

    def __init__(self, port, rewrite=lambda data: data, piece=1 << 16):
        self._port, self._rewrite, self._piece = port, rewrite, piece
        self.listener = socket.create_server(("127.0.0.1", 0))
        self.carried = 0
        self._sockets = []

    def __enter__(self):
        threading.Thread(target=self._accept, daemon=True).start()
        return self

    def __exit__(self, *_):
        self._sockets.append(self.listener)
        self.cut()

    def cut(self):
        sockets, self._sockets = self._sockets, []
        for each in sockets:
            with contextlib.suppress(OSError):
                each.shutdown(socket.SHUT_RDWR)
            each.close()

    def _accept(self):
        with contextlib.suppress(OSError):
            while True:
                near, _ = self.listener.accept()
                far = socket.create_connection(("127.0.0.1", self._port))
                self._sockets += [near, far]
                for route in [(near, far, self._rewrite, 1 << 16), (far, near, bytes, self._piece)]:
                    threading.Thread(target=self._pump, args=route, daemon=True).start()

    def _pump(self, source, sink, rewrite, piece):
        with contextlib.suppress(OSError):
            sink.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            while data := source.recv(piece):
                self.carried += len(data)
                sink.sendall(rewrite(data))
            sink.shutdown(socket.SHUT_WR)
