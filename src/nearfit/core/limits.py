"""The largest inputs that nearfit takes. Anything larger is refused; docs/files.md lists them."""

MAX_TEXT_CHARACTERS = 1_000_000
MAX_PIXELS = 80_000_000
MAX_IMAGE_BYTES = 48_000_000
MAX_LINE_CHARACTERS = 65_000_000  # An exported line holds a whole image, in base64.
MAX_UNPACKED_BYTES = 500_000_000  # of a gzip, zip, Excel or Parquet file
MAX_JSON_DEPTH = 100
MAX_LABELS = 1_000_000
MAX_FIELDS, MAX_OUTPUTS = 100, 32
DEFAULT_CALLS = 10_000  # inputs that a teacher is asked about
DEFAULT_TIMEOUT = 30  # seconds for each
DEFAULT_PICKS = 20
DEFAULT_MEGABYTES = 2000  # for the models of a folder that is served
