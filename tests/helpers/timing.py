import time


def assert_linear(read, piece):
    """Eight times as much of a text that repeats this piece takes well under the square of eight times as long."""

    def seconds(characters):
        start = time.process_time()
        read("x" + piece * (characters // len(piece)))
        return time.process_time() - start

    assert seconds(8000) < 24 * seconds(1000) + 0.05
