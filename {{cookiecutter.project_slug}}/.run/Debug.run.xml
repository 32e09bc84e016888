<component name="ProjectRunConfigurationManager">
  <configuration default="false" name="Debug" type="CompoundRunConfigurationType">
    <toRun name="Debug Server" type="PyRemoteDebugConfigurationType" />
    <toRun name="Launcher" type="PythonConfigurationType" />
    <method v="2" />
  </configuration>
</component>
