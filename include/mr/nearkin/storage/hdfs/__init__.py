"""Files on HDFS."""

from nearkin.storage.hdfs.location import HdfsLocation as HdfsLocation
