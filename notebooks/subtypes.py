# Databricks notebook source
# MAGIC %md
# MAGIC # Subtypes
# MAGIC
# MAGIC Count the combinations of categorical findings in a cohort. A table is a catalog name, such as
# MAGIC `main.registry.events`, or a path in a volume.

# COMMAND ----------

dbutils.widgets.text("install_from", "", "Volume directory with the wheel and requirements")
dbutils.widgets.text("table", "", "Table with a row per patient")
dbutils.widgets.text("columns", "", "Columns to split by")
dbutils.widgets.text("study", "", "Study file (optional)")
dbutils.widgets.text("out", "", "Volume directory for the result")
dbutils.widgets.text("schema", "", "catalog.schema for its tables (optional)")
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


result = caretrail.find_subtypes(
    get_widget_value("table"),
    columns=get_widget_value("columns"),
    config=get_widget_value("study"),
    out=get_widget_value("out"),
)

# COMMAND ----------

displayHTML(result._repr_html_())

# COMMAND ----------

display(result.roll_ups)

# COMMAND ----------

# MAGIC %md
# MAGIC The tables are exact, and some have a row per patient. Only the result's `report` directory may be
# MAGIC released.

# COMMAND ----------

if get_widget_value("schema"):
    print(result.to_catalog(get_widget_value("schema"), prefix="subtypes_", replace=True))
