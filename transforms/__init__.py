"""The steps of the job: plain functions, and in `dofns` the Beam wrappers round them."""
