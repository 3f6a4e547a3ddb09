"""Three threads each wait for a timer, ask a server to double a number, and add the answer to a
total under a lock, five times. Then a read times out. The other languages do the same."""

import socket
import threading

listener = socket.create_server(("127.0.0.1", 0))
lock = threading.Lock()
total = 0
order = ""


def serve(connection: socket.socket) -> None:
    with connection:
        while question := connection.recv(1):
            connection.sendall(bytes([2 * question[0]]))


def work(worker: int) -> None:
    global total, order
    with socket.create_connection(listener.getsockname()) as connection:
        for turn in range(5):
            threading.Event().wait(0.002)
            connection.sendall(bytes([10 * worker + turn]))
            (answer,) = connection.recv(1)
            with lock:
                total += answer
                order += str(worker)


workers = [threading.Thread(target=work, args=(worker,)) for worker in range(3)]
for thread in workers:
    thread.start()
    threading.Thread(target=serve, args=(listener.accept()[0],)).start()
for thread in workers:
    thread.join()
print("total", total)

with socket.create_connection(listener.getsockname()) as unanswered:
    unanswered.settimeout(0.02)
    try:
        unanswered.recv(1)
    except TimeoutError:
        print("timed out")
print("order", order)
