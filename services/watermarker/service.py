from functools import partial

from wholecut.saga.topology import WATERMARKER
from wholecut.saga.worker import serve_step

main = partial(serve_step, WATERMARKER, "services.watermarker.publish:publish")
