"""The same models under NumPyro and nutpie, the fastest of the other samplers that we tried.

Each is written in two forms. The latent form samples a true x for each row, as users write it.
The collapsed form integrates x out by hand: cross-products, and 12 Gauss-Hermite nodes for a
logistic outcome. Priors are N(0, 10^2) on coefficients, half-N(0, 5^2) on scales and LKJ(1) on
correlations. Both run in float64. The latents are centred, which was faster for the best peer.

The curved workloads have only the latent form, and the priors on the outcome's coefficients that
fastme is given. In quadratic_lopsided the latents are non-centred, which was faster.

The clustered workloads have only the latent form too, with half-t(3, 2.5) on the effects' sds and
LKJ(2) on their correlation. In gaussian_slopes a subject's intercept is centred on its regression.
Its slope, and the intercept in logistic_visits, are non-centred. That was fastest for both peers.
"""
