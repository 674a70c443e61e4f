from concurrent.futures import Future

from levelshift.workers.batches import run_batch


class InlinePool:
    """Runs each batch at once, in this process."""

    name = "this process"
    width = 1

    def __init__(self, setup, options, stop):
        self.setup = setup

    def check(self):
        pass

    def submit(self, function, batch):
        future = Future()
        try:
            future.set_result(run_batch(function, self.setup, batch, lambda: None))
        except Exception as error:
            future.set_exception(error)
        return future

    def close(self):
        pass
