"""Prints what depends on the order of threads, on chance, on hashing and on the clock."""

import queue
import random
import threading
import time

results: queue.Queue[str] = queue.Queue()


def work(name: str) -> None:
    for _ in range(5):
        time.sleep(random.random() / 100)
        results.put(name)


threads = [threading.Thread(target=work, args=(name,)) for name in set("abcd")]
for thread in threads:
    thread.start()
print("".join(results.get() for _ in range(20)), time.time_ns(), hash("text"))
