# Databricks notebook source
# MAGIC %md
# MAGIC # Disease trajectories
# MAGIC
# MAGIC Find ordered pairs of diseases, and frequent sequences of diagnoses. A table is a catalog name, such
# MAGIC as `main.registry.events`, or a path in a volume.

# COMMAND ----------

dbutils.widgets.text("install_from", "", "Volume directory with the wheel and requirements")
dbutils.widgets.text("events", "", "Diagnoses: patient_id, date, code")
dbutils.widgets.text("patients", "", "Patients (optional)")
dbutils.widgets.text("min_patients", "", "Minimum patients (10)")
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


result = caretrail.find_trajectories(
    get_widget_value("events"),
    get_widget_value("patients"),
    min_patients=get_widget_value("min_patients"),
    config=get_widget_value("study"),
    out=get_widget_value("out"),
)

# COMMAND ----------

displayHTML(result._repr_html_())

# COMMAND ----------

display(result.pairs.query("significant"))

# COMMAND ----------

# MAGIC %md
# MAGIC The tables are exact, and some have a row per patient. Only the result's `report` directory may be
# MAGIC released.

# COMMAND ----------

if get_widget_value("schema"):
    print(result.to_catalog(get_widget_value("schema"), prefix="trajectories_", replace=True))
