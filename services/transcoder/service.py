from functools import partial

from wholecut.saga.topology import TRANSCODER
from wholecut.saga.worker import serve_step

main = partial(serve_step, TRANSCODER, "services.transcoder.transcode:transcode")
