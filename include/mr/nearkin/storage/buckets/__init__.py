"""Object stores: ``s3://`` and ``gs://``. Only ``client`` and ``clouds`` need the extra ``cloud``."""
