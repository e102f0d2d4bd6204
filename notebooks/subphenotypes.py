# Databricks notebook source
# MAGIC %md
# MAGIC # Subphenotypes
# MAGIC
# MAGIC Cluster stays by their sequences of observations. The study file defines the features. A table is a
# MAGIC catalog name, such as `main.registry.events`, or a path in a volume.

# COMMAND ----------

dbutils.widgets.text("install_from", "", "Volume directory with the wheel and requirements")
dbutils.widgets.text("observations", "", "Observations: patient_id, hour, values")
dbutils.widgets.text("outcomes", "", "Outcomes (optional)")
dbutils.widgets.text("clusters", "", "Number of subphenotypes (optional)")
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


result = caretrail.find_subphenotypes(
    get_widget_value("observations"),
    get_widget_value("outcomes"),
    clusters=get_widget_value("clusters"),
    config=get_widget_value("study"),
    out=get_widget_value("out"),
)

# COMMAND ----------

displayHTML(result._repr_html_())

# COMMAND ----------

displayHTML(result.figure("stability"))

# COMMAND ----------

# MAGIC %md
# MAGIC The tables are exact, and some have a row per patient. Only the result's `report` directory may be
# MAGIC released.

# COMMAND ----------

if get_widget_value("schema"):
    print(result.to_catalog(get_widget_value("schema"), prefix="subphenotypes_", replace=True))
