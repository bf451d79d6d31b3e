from functools import partial

from wholecut.saga.topology import ANALYZER
from wholecut.saga.worker import serve_step

main = partial(serve_step, ANALYZER, "services.analyzer.analyze:analyze")
