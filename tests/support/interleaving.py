"""Real threads, of which only one runs at a time. At each disk operation a seed picks the next."""

import threading
from concurrent.futures import Future
from random import Random
from types import SimpleNamespace


class Interleaving:
    def __init__(self, seed):
        self._random = Random(seed)
        self._turns = {threading.current_thread(): threading.Semaphore(0)}
        self.switches = 0

    def pause(self):
        own = self._turns[threading.current_thread()]
        self._hand_over()
        own.acquire()

    def for_each(self, action, items):
        futures = [self.submit(action, item) for item in items]
        self.wait_for(futures)
        for future in futures:
            future.result()

    def submit(self, function, *arguments):
        future = Future()

        def run():
            self._turns[thread].acquire()
            try:
                future.set_result(function(*arguments))
            except BaseException as error:
                future.set_exception(error)
            del self._turns[thread]
            self._hand_over()

        thread = threading.Thread(target=run, daemon=True)
        self._turns[thread] = threading.Semaphore(0)
        thread.start()
        return future

    def wait_for(self, futures):
        while not all(future.done() for future in futures):
            self.pause()

    def executor(self, _):
        """Stands in for a ThreadPoolExecutor."""
        futures = []

        def submit(*work):
            futures.append(future := self.submit(*work))
            return SimpleNamespace(result=lambda: self.wait_for([future]) or future.result())

        return SimpleNamespace(submit=submit, shutdown=lambda: self.wait_for(futures))

    def lock(self):
        return _Lock(self)

    def _hand_over(self):
        following = self._random.choice(list(self._turns))
        self.switches += following is not threading.current_thread()
        self._turns[following].release()


class _Lock:
    def __init__(self, interleaving):
        self._interleaving, self._is_held = interleaving, False

    def __enter__(self):
        while self._is_held:
            self._interleaving.pause()
        self._is_held = True

    def __exit__(self, *_):
        self._is_held = False
