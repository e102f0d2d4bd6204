# Databricks notebook source
# MAGIC %md
# MAGIC # Cluster tracking
# MAGIC
# MAGIC Cluster patients by their prescriptions at each age, and link the clusters across ages. A table is a
# MAGIC catalog name, such as `main.registry.events`, or a path in a volume.

# COMMAND ----------

dbutils.widgets.text("install_from", "", "Volume directory with the wheel and requirements")
dbutils.widgets.text("events", "", "Prescriptions: patient_id, date, code")
dbutils.widgets.text("patients", "", "Patients, with birth_date")
dbutils.widgets.text("threshold", "", "Minimum similarity for an edge (0.8)")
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


result = caretrail.track_clusters(
    get_widget_value("events"),
    get_widget_value("patients"),
    threshold=get_widget_value("threshold"),
    config=get_widget_value("study"),
    out=get_widget_value("out"),
)

# COMMAND ----------

displayHTML(result._repr_html_())

# COMMAND ----------

display(result.ages)

# COMMAND ----------

# MAGIC %md
# MAGIC The tables are exact, and some have a row per patient. Only the result's `report` directory may be
# MAGIC released.

# COMMAND ----------

if get_widget_value("schema"):
    print(result.to_catalog(get_widget_value("schema"), prefix="tracking_", replace=True))
