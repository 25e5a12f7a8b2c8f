"""DICOM. `header`, `patient`, `geometry` and `pixels` know nothing of perfusion."""

import logging
import warnings

from pydicom import config

# Real files break the rules on value length and format, and pydicom's complaints quote the values.
config.settings.reading_validation_mode = config.IGNORE
warnings.filterwarnings("ignore", module="pydicom")
logging.getLogger("pydicom").setLevel(logging.CRITICAL + 1)
