# Databricks notebook source
# MAGIC %md
# MAGIC # Refresh
# MAGIC
# MAGIC Keep a study up to date. `databricks.yml` runs this on a schedule.

# COMMAND ----------

dbutils.widgets.text("install_from", "", "Volume directory with the wheel and requirements")
dbutils.widgets.text("study", "", "Study file")
dbutils.widgets.text("out", "", "Volume directory for the versions")
install_from = dbutils.widgets.get("install_from")

# COMMAND ----------

# MAGIC %pip install -q -r $install_from/requirements-without-spark.txt

# COMMAND ----------

# MAGIC %pip install -q --no-deps --no-index --find-links $install_from caretrail

# COMMAND ----------

dbutils.library.restartPython()

# COMMAND ----------

import caretrail


def get_widget_value(name):
    return dbutils.widgets.get(name).strip() or None


print(caretrail.run_refresh(config=get_widget_value("study"), out=get_widget_value("out")))
