# Everything that is compiled once for each instruction set. simd.py picks one at import.

include "../vector/lanes.pxi"
include "../vector/special.pxi"
include "../tape.pxi"

include "../families/block.pxi"
include "../families/integral.pxi"
include "../families/bernoulli.pxi"
include "../families/binomial.pxi"
include "../families/cox.pxi"
include "../families/gaussian.pxi"
include "../families/gaussian_limit.pxi"
include "../families/negative_binomial.pxi"
include "../families/poisson.pxi"
include "../families/weibull.pxi"

include "../segments/layout.pxi"
include "../segments/predictors.pxi"
include "../segments/conditioning.pxi"
include "../segments/blocks.pxi"
include "../segments/rowwise.pxi"
include "../segments/describe.pxi"
include "../segments/folded.pxi"
include "../segments/line.pxi"
include "../segments/density.pxi"

include "../samplers/independence.pxi"
