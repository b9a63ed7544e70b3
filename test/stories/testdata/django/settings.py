import os
from urllib.parse import urlparse

import pymysql

pymysql.install_as_MySQLdb()
url = urlparse(os.environ["WRITEGATE_DSN"])
DATABASES = {"default": {
    "ENGINE": "django.db.backends." + {"postgres": "postgresql", "mysql": "mysql"}[url.scheme],
    "HOST": url.hostname, "PORT": url.port, "USER": url.username, "PASSWORD": url.password, "NAME": url.path[1:],
}}
# The apps of a new project that have tables, and one of its own.
INSTALLED_APPS = ["django.contrib." + app for app in ("admin", "auth", "contenttypes", "sessions")] + ["shop"]
SILENCED_SYSTEM_CHECKS = ["admin.E403", "admin.E406", "admin.E408", "admin.E409", "admin.E410"]
DEFAULT_AUTO_FIELD = "django.db.models.BigAutoField"
SECRET_KEY = "for tests"
USE_TZ = True
